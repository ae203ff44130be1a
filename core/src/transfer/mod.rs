//! Copies between devices and between kinds of memory.
//!
//! A [`Router`] knows some [`Engine`]s and one [`TransferProvider`] for each route between
//! them. It checks every tensor that a provider returns, so a bad copy is never used.

mod contract;
mod engine;
mod router;

pub use contract::{Resident, TransferProviderContractError, check_transfer};
pub use engine::{AllocationDomainId, Engine, EngineId, Placement, Residency, Route, StorageClass};
pub use router::{Router, TransferError, TransferProvider};
