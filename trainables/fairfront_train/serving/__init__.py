"""An exported model at work: the loaded model, the scikit-learn estimator, and evaluation on later rows."""
