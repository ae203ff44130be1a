//! Finds the provider for a route, and holds it to the contract.

use super::{Engine, Placement, Resident, Route, TransferProviderContractError, check_transfer};
use crate::Error;
use core::fmt;

/// Something that copies tensors along one route, such as a DMA channel.
pub trait TransferProvider<T> {
    /// Where it copies from and to.
    fn route(&self) -> Route;

    /// A copy of `source` at the destination. The source stays valid.
    fn transfer(&self, source: &T) -> Result<T, Error>;
}

/// Why a tensor could not be moved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum TransferError<S> {
    /// No engine has this kind of memory.
    UnknownEndpoint(Placement),
    /// No provider serves the route.
    MissingRoute(Route),
    /// Two providers serve the route.
    DuplicateRoute(Route),
    /// The provider gave up.
    Provider(Error),
    /// The provider returned a bad copy, which has been dropped.
    Contract(TransferProviderContractError<S>),
}

/// Engines, and one provider for each route between them.
pub struct Router<'a, T> {
    engines: &'a [Engine],
    providers: &'a [&'a dyn TransferProvider<T>],
}

impl<'a, T: Resident> Router<'a, T> {
    /// Fails if a provider names memory that no engine has, or repeats another's route.
    pub fn new(
        engines: &'a [Engine],
        providers: &'a [&'a dyn TransferProvider<T>],
    ) -> Result<Self, TransferError<T::Shape>> {
        let router = Self { engines, providers };
        for (index, route) in providers
            .iter()
            .map(|provider| provider.route())
            .enumerate()
        {
            router
                .engine(route.source)
                .and(router.engine(route.destination))?;
            if providers[..index]
                .iter()
                .any(|earlier| earlier.route() == route)
            {
                return Err(TransferError::DuplicateRoute(route));
            }
        }
        Ok(router)
    }

    /// Fails unless the route is served. Call it for each route before starting any work.
    pub fn require(&self, route: Route) -> Result<(), TransferError<T::Shape>> {
        self.provider(route).map(drop)
    }

    /// A checked copy of `source` at `destination`.
    pub fn transfer(
        &self,
        source: &T,
        destination: Placement,
    ) -> Result<T, TransferError<T::Shape>> {
        let engine = self.engine(destination)?;
        let copy = self
            .provider(Route {
                source: source.placement(),
                destination,
            })?
            .transfer(source)
            .map_err(TransferError::Provider)?;
        check_transfer(source, &copy, engine, destination.storage_class)
            .map_err(TransferError::Contract)?;
        Ok(copy)
    }

    fn engine(&self, endpoint: Placement) -> Result<&Engine, TransferError<T::Shape>> {
        let has_it = |engine: &&Engine| {
            engine.id == endpoint.engine && engine.storage_classes.contains(&endpoint.storage_class)
        };
        self.engines
            .iter()
            .find(has_it)
            .ok_or(TransferError::UnknownEndpoint(endpoint))
    }

    fn provider(&self, route: Route) -> Result<&dyn TransferProvider<T>, TransferError<T::Shape>> {
        self.providers
            .iter()
            .copied()
            .find(|provider| provider.route() == route)
            .ok_or(TransferError::MissingRoute(route))
    }
}

impl<S: fmt::Debug> fmt::Display for TransferError<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownEndpoint(endpoint) => write!(formatter, "there is no {endpoint}"),
            Self::MissingRoute(route) => write!(formatter, "no provider copies {route}"),
            Self::DuplicateRoute(route) => write!(formatter, "two providers copy {route}"),
            Self::Provider(error) => write!(formatter, "the transfer failed: {error}"),
            Self::Contract(error) => {
                write!(formatter, "a transfer provider broke its contract: {error}")
            }
        }
    }
}

impl<S: fmt::Debug> core::error::Error for TransferError<S> {}
