name: distilbert_lora
description: LoRA adapters on DistilBERT, briefly, on Yelp sentences. It needs the extra huggingface.
base:
  dataset:
    name: text
    path: sentiment/yelp_labelled.txt
    columns: [sentence, sentiment]
    text: sentence
    label: sentiment
    tokenizer: &model distilbert/distilbert-base-uncased
    length: 24
  # With its new head frozen too, an update is the adapters alone.
  model: {name: huggingface, source: *model, lora: 8, lora_targets: [q_lin, v_lin], freeze: [pre_classifier, classifier]}
  clients: 5
  byzantine: 1
  local_steps: 2
  batch_size: 8
  client_optimizer: adam
  lr: 0.003
  rounds: 15
  eval_every: 5
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  defense: [mean, trimmed_mean]
  attack: [none, {name: reverse, epsilon: 10}]
