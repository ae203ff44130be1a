//! Reading a tensor, and moving it to a device.

use super::Tensor;
use super::record::Source;
use super::trace::History;
use crate::error::During;
use crate::ir::Op;
use crate::{Array, Bindings, Error, Evaluator, Placed, Result};
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use tensorplan_core::expression::ScalarOp;
use tensorplan_core::transfer::{Engine, Route, Router, TransferError, TransferProvider};
use tensorplan_core::{Element, ErrorKind};

/// The route between two engines that share their memory, on which nothing is copied.
struct SharedMemory(Route);

impl TransferProvider<Placed> for SharedMemory {
    fn route(&self) -> Route {
        self.0
    }

    fn transfer(&self, source: &Placed) -> tensorplan_core::Result<Placed> {
        Ok(Placed {
            placement: self.0.destination,
            ..source.clone()
        })
    }
}

/// The route between two engines' usual kinds of memory.
fn route([source, destination]: [Engine; 2]) -> Result<Route> {
    let usual = |engine: Engine| {
        engine
            .storage_classes
            .first()
            .map(|&class| engine.at(class))
            .ok_or(Error::NoDevice)
    };
    Ok(Route {
        source: usual(source)?,
        destination: usual(destination)?,
    })
}

impl Tensor {
    /// The tensor on `device`. One that is on another device is evaluated there, and moved.
    pub fn to(&self, device: &Arc<dyn Evaluator>) -> Result<Self> {
        let Some(own) = self.device() else {
            return Ok(self.adopted_by(device));
        };
        let engines = [own.engine(), device.engine()];
        if engines[0].id == engines[1].id {
            Ok(self.clone())
        } else if engines[0].residency == engines[1].residency {
            self.to_through(device, &[&SharedMemory(route(engines)?)])
        } else {
            Err(TransferError::MissingRoute(route(engines)?).into())
        }
    }

    /// A copy on `device`, made by whichever of `providers` serves the route, and checked.
    pub fn to_through(
        &self,
        device: &Arc<dyn Evaluator>,
        providers: &[&dyn TransferProvider<Placed>],
    ) -> Result<Self> {
        let engines = [
            self.device().ok_or(Error::NoDevice)?.engine(),
            device.engine(),
        ];
        let route = route(engines)?;
        let serving: Vec<_> = providers
            .iter()
            .copied()
            .filter(|provider| provider.route() == route)
            .collect();
        let router = Router::new(&engines, &serving)?;
        router.require(route)?;
        let source = Placed {
            array: self.to_array()?,
            placement: route.source,
            residency: engines[0].residency,
        };
        Ok(Self::data(
            router.transfer(&source, route.destination)?.array,
            device.clone(),
        ))
    }

    /// On a device, a constant is data like any other, so changing it compiles nothing anew.
    fn adopted_by(&self, device: &Arc<dyn Evaluator>) -> Self {
        if let Source::Op {
            op: Op::Constant(array),
            ..
        } = &*self.record.source()
        {
            return Self::data(array.clone(), device.clone());
        }
        let source = Source::Op {
            op: Op::Map(ScalarOp::Cast),
            inputs: vec![self.clone()],
            depth: 1,
            was_computed: false,
        };
        Self::from_source(
            source,
            vec![self.tensor_type().clone()],
            Some(device.clone()),
            self.record.is_symbolic,
        )
    }

    /// The value. The tensor keeps it, and drops its history.
    pub fn to_array(&self) -> Result<Array> {
        Self::evaluate_all(&[self])?;
        self.known().ok_or(Error::NoValue)
    }

    /// The elements in row-major order, which must be of type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.to_array()?.as_slice()?.to_vec())
    }

    /// The only element, which must be of type `T`.
    pub fn item<T: Element>(&self) -> Result<T> {
        let elements = self.to_vec()?;
        ErrorKind::expect_size("elements", 1, elements.len()).during("item")?;
        Ok(elements[0])
    }

    pub(super) fn known(&self) -> Option<Array> {
        match &*self.record.source() {
            Source::Data(arrays) => Some(arrays[self.output].clone()),
            Source::Op {
                op: Op::Constant(array),
                ..
            } => Some(array.clone()),
            _ => None,
        }
    }

    /// Evaluates several tensors in one plan, so that what they share is computed once.
    pub fn evaluate_all(tensors: &[&Self]) -> Result<()> {
        let wanted: Vec<Self> = tensors
            .iter()
            .filter(|tensor| tensor.known().is_none())
            .map(|&tensor| tensor.clone())
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        if wanted.iter().any(|tensor| tensor.record.is_symbolic) {
            return Err(Error::NoValue);
        }
        let device = wanted
            .iter()
            .find_map(Self::device)
            .ok_or(Error::NoDevice)?;
        if let Some(other) = wanted
            .iter()
            .filter_map(Self::device)
            .find(|other| other.engine().id != device.engine().id)
        {
            return Err(Error::DeviceConflict {
                operation: "evaluation",
                left: device.to_string(),
                right: other.to_string(),
            });
        }

        let history = History::of(&wanted, |_, source| matches!(source, Source::Data(_)));
        let mut kept: HashSet<u64> = wanted.iter().map(|tensor| tensor.record.serial).collect();
        keep_what_is_computed_again(&history, &mut kept);
        let kept: Vec<_> = history
            .records
            .iter()
            .map(|(record, _)| record)
            .filter(|record| kept.contains(&record.serial))
            .collect();
        let results: Vec<_> = kept
            .iter()
            .flat_map(|&record| {
                (0..record.types.len()).map(|output| Self {
                    record: record.clone(),
                    output,
                })
            })
            .collect();
        let graph = history
            .graph(&history.boundary, &results)?
            .specialize(&Bindings::new())?;
        let inputs: Vec<Array> = history.boundary.iter().filter_map(Self::known).collect();

        let mut values = device
            .evaluate(graph, &Vec::from_iter(&inputs))?
            .into_iter();
        for record in kept {
            *record.source() = Source::Data(values.by_ref().take(record.types.len()).collect());
        }
        for (record, _) in &history.records {
            if let Source::Op { was_computed, .. } = &mut *record.source() {
                *was_computed = true;
            }
        }
        Ok(())
    }
}

/// What is only on the way to a result is fused away. If later work needs it too, it is
/// computed a second time and then kept, so no history is gone through more than twice.
fn keep_what_is_computed_again(history: &History, kept: &mut HashSet<u64>) {
    let mut read_by_new = HashSet::new();
    for (record, source) in history.records.iter().rev() {
        let Source::Op {
            op,
            inputs,
            was_computed,
            ..
        } = source
        else {
            continue;
        };
        let is_read = read_by_new.contains(&record.serial);
        if !was_computed || is_read && matches!(op, Op::View(_)) {
            read_by_new.extend(inputs.iter().map(|input| input.record.serial));
        } else if is_read && record.device.is_some() {
            kept.insert(record.serial);
        }
    }
}

/// Reads the tensor, and prints its value; or else its type and why it has no value.
impl fmt::Display for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_array() {
            Ok(array) => array.fmt(formatter),
            Err(error) => write!(formatter, "{} ({error})", self.tensor_type()),
        }
    }
}
