"""Works out stock figures and orders from clean tables. It knows nothing of the store, the queue or Ray."""
