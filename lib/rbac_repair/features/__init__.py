"""One folder for each job. None imports another: what two of them need lies below."""
