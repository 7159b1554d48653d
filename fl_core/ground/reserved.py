"""The names that a plug-in can never take: those of the first release, without their underscores.

This list never grows. A later name may be one that a user's piece had first, and that piece must keep working.
"""

RESERVED = {
    "defense": "average bruteforce bulyan caf centeredclipping centredclipping comed conefilter dnc err fltrust gaa "
    "geomed geometricmedian guidedtailor krum lfr mda meamed mean median medoid monna multikrum oracle robusttailor "
    "serveronly smea trimmedmean trmean uniformmix zeno",
    "pre": "arc bucketing clip clipping nnm",
    "attack": "alie alittleisenough attacktailor false fang gaussian knownpublic labelflip mimic minmax minsum "
    "missingclasses no none nonfinite off randomfault reverse signflip stochastic tuned",
    "schedule": "dynamic pretence pretense randomised randomized static",
    "dataset": "cifar10 digits fashionmnist fmnist mnist npz table",
    "partition": "column dirichlet labelshards mu shards similarity",
    "model": "cnn logreg mlp resnet18",
    "lr_schedule": "constant cosine inversetime step",
}
