"""What a model is trained to do: its loss, its predictions and its default metrics."""
