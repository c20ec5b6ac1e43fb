"""What a checkpoint holds. These structs have no behaviour, and a change to one of them needs a migration."""
