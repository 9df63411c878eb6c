"""Every classifier's and regressor's defaults, cross-validated beside scikit-learn's."""
