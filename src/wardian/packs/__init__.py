"""Domain packs: workflows, policies and contracts, declared in one file."""
