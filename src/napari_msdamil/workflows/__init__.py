"""The jobs that join the parts; the GUI, the command line and the API all call these."""
