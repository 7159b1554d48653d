"""`tailorbench search`: Optuna proposes settings, Tune runs them, and validation data picks the winner."""
