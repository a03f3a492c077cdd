"""The schema and the ready queries; installed as `radio_assets.sql`."""
