//! The model APIs that the gateway can pass.

pub mod anthropic;
