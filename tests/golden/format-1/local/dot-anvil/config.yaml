events_storage: local
