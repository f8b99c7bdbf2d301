//! The model's side: a file per API dialect, and per way to sign in.

pub mod scripted;
