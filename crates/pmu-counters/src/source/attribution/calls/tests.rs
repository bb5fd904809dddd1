//! The ledger, fed by hand.
