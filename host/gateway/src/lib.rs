//! Sessions, turns and upkeep.
