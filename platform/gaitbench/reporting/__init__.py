"""Views of the results: tables, plots, the HTML report and MLflow."""
