events_storage: git
