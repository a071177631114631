//! What any controller process needs: clients, watches, queues and events.
