"""Carries out collectives on plain memory, for every executor.

`messages` says what the ranks exchange, and `flights` starts and awaits that on a `network`:
torch.distributed (`process_groups`, whose ranks first come to an `agreement`), or ranks that are
`simulated` in one process and joined by `links`.
"""
