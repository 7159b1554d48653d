"""Folders of pictures, as people lay them out."""

from itertools import product

import numpy as np
import pytest
from PIL import Image

from fl_core import InputError


def write_pictures(folder, pictures):
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / name)


def test_pictures_as_a_viewer_shows_them(tmp_path, files, source):
    pictures = {
        "train/10/a.png": Image.new("RGB", (4, 2), (1, 2, 3)),
        "train/9/b.PNG": Image.new("RGBA", (4, 2), (0, 0, 0, 0)),
        "test/10/c.png": Image.new("I;16", (4, 2), 257 * 100),
    }
    write_pictures(tmp_path / "digits", pictures)
    (tmp_path / "digits/train/9/._b.PNG").write_text("left by a Mac")
    data = source("images", "digits", standardise=False).load(files)
    assert (data.shape, data.y_train.tolist(), data.y_test.tolist()) == ((3, 2, 4), [1, 0], [1])
    assert np.concatenate([data.x_train, data.x_test])[:, :, 0, 0].tolist() == [[1, 2, 3], [255] * 3, [100] * 3]


def test_pictures_of_several_sizes_need_a_size(tmp_path, files, source):
    write_pictures(
        tmp_path / "pets", {f"{kind}/{n}.png": Image.new("L", (n, n)) for kind in ("car", "train") for n in range(2, 7)}
    )
    with pytest.raises(InputError, match="set size"):
        source("images", "pets").load(files)
    data = source("images", "pets", size=3).load(files)
    assert (data.x_train.shape, data.y_test.tolist()) == ((8, 1, 3, 3), [0, 1])
    (tmp_path / "pets/car/2.png").write_text("cut short")
    with pytest.raises(InputError, match=r"2\.png cannot be read as a picture"):
        source("images", "pets", size=3).load(files)


def test_a_picture_is_turned_upright_and_its_palette_applied(tmp_path, files, source):
    upright = Image.fromarray(np.uint8([[[9, 0, 0], [0, 9, 0], [0, 0, 9]]] * 2))
    write_pictures(tmp_path / "set", {"train/a/1.png": upright, "test/a/1.png": upright.quantize(3)})
    (exif := Image.Exif())[0x0112] = 6
    (tmp_path / "set/train/b").mkdir()
    upright.rotate(90, expand=True).save(tmp_path / "set/train/b/1.png", exif=exif)
    data = source("images", "set", standardise=False).load(files)
    assert (np.concatenate([data.x_train, data.x_test]) == np.moveaxis(np.asarray(upright), 2, 0)).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("b/stack.tif", {"save_all": True, "append_images": [Image.new("L", (2, 1))]}, "several pages"),
        ("b/photo.HEIC", {"format": "png"}, "Convert them"),
        ("b/chalk.png", {}, "white on a transparent background"),
        ("preview.png", {}, "in no subfolder"),
    ],
)
def test_a_picture_that_would_be_misread_is_refused(tmp_path, files, source, name, options, message):
    write_pictures(tmp_path / "set", {f"{kind}/{n}.png": Image.new("L", (2, 1)) for kind in "ab" for n in range(2)})
    Image.fromarray(np.uint8([[[255] * 4, [0] * 4]])).save(tmp_path / "set" / name, **options)
    with pytest.raises(InputError, match=message):
        source("images", "set").load(files)


@pytest.fixture
def laid_out(tmp_path, source):
    """Twelve pictures whose one pixel tells them apart, named by a form for the training half and one for the test."""

    def save(folder, train, test=None, **options):
        for value, (kind, site, half) in enumerate(product(("cat", "dog"), ("east", "north", "west"), (0, 1))):
            parents = (test if half and test else train).format(kind=kind, site=site, n=value)
            write_pictures(tmp_path / folder, {f"{parents}/{value:02}.png": Image.new("L", (1, 1), value)})
        return source("images", folder, standardise=False, **options)

    return save


@pytest.mark.parametrize(
    ("forms", "options", "corrected"),
    [
        (["pets/{kind}"], {}, True),
        (["{kind}/images"], {}, False),
        (["{kind}/film{n}"], {}, False),
        (["{kind}/site_{site}"], {}, False),
        (["{kind}/{site}"], {"class_level": 1}, False),
        (["{site}/{kind}"], {"class_level": 2}, True),
        (["Hospital {site}/{kind}"], {}, True),
        (["Training/{kind}", "VAL/{kind}"], {}, False),
        (["train/{kind}", "eval/{kind}"], {}, False),
        (["training_set/{kind}", "test_set/{kind}"], {}, True),
        (["TrainData/{kind}", "ValidData/{kind}"], {}, True),
        (["seg_train/seg_train/{kind}", "seg_test/seg_test/{kind}"], {}, True),
        (["data/train/{kind}", "data/test/{kind}"], {}, True),
        (["{kind}/train", "{kind}/test"], {}, True),
        (["train/client_{site}/{kind}", "test/client_{site}/{kind}"], {}, True),
        (["train/client_{site}/{kind}", "test/{kind}"], {}, True),
        (["{site}/train/{kind}", "{site}/test/{kind}"], {"class_level": 2}, True),
    ],
    ids=str,
)
def test_a_layout_gives_what_plain_class_folders_give(laid_out, files, forms, options, corrected):
    clean = laid_out("clean", *(["train/{kind}", "test/{kind}"] if forms[1:] else ["{kind}"])).load(files)
    source = laid_out("other", *forms, **options)
    data = source.load(files)
    assert (data.class_names, bool(source.corrections(files))) == (("cat", "dog"), corrected)
    assert (data.y_train.tolist(), data.y_test.tolist()) == (clean.y_train.tolist(), clean.y_test.tolist())
    assert (data.x_train.ravel() // 6).tolist() == data.y_train.tolist()
    assert "film" in forms[0] or np.array_equal(data.x_test, clean.x_test)


def test_classes_may_be_kinds_of_train(laid_out, files):
    assert laid_out("set", "{kind}_train").load(files).class_names == ("cat_train", "dog_train")


def test_sites_can_be_the_clients(laid_out, files):
    data = laid_out("set", "{site}/{kind}", class_level=2).load(files)
    assert data.owners.tolist() == (data.x_train.ravel() % 6 // 2).tolist()


@pytest.mark.parametrize(
    ("forms", "message"),
    [
        (["{site}/{kind}"], "'east', 'north', 'west' hold .* 'cat', 'dog', .* class_level"),
        (["{kind}/{site}"], "'cat', 'dog' hold .* class_level"),
        (["train/{site}/{kind}", "test/{site}/{kind}"], "class_level"),
        (["lernen/{kind}", "pruefen/{kind}"], "'lernen', 'pruefen' hold"),
        (["train/{kind}", "pruefen/{kind}"], "'pruefen', 'train' hold"),
        (["train_{site}/{kind}", "test/{kind}"], "could be the training folder"),
        (["train/{kind}", "more/film{n}"], "the training folder or a class"),
        (["train", "test"], "in no subfolder of a class"),
        (["train/{kind}", "test"], "in no subfolder of a class"),
        (["train/{kind}", "test/{kind}s"], "classes that the training folder lacks"),
        (["images", "masks"], "are no classes"),
        (["{kind}", "{kind};bird"], "multi-label"),
    ],
    ids=str,
)
def test_a_layout_that_leaves_the_classes_open_is_refused(laid_out, files, forms, message):
    with pytest.raises(InputError, match=message):
        laid_out("set", *forms).load(files)
