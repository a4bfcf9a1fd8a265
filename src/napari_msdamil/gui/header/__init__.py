"""The rows above the tabs: the study, the model and the slide that all tabs share."""
