"""`EsmonCallback` for each framework, as a thin adapter on the keeper. Import the one that you need."""
