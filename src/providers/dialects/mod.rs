//! The model APIs that the gateway can pass. Each carries Anthropic's messages, and differs in how it wraps them.

pub mod anthropic;
pub mod aws_platform;
pub mod bedrock;
pub mod event_stream;
pub mod foundry;
pub mod mantle;
pub mod vertex;
