"""Pure functions of tables: measures, features, risk models and chart summaries."""
