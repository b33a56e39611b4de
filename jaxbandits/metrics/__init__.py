"""What is measured, each as a `Recorder` over the steps of a trial."""
