//! Transfer providers, and the check of what they return.

use tensorplan::core::kernel::Portable;
use tensorplan::core::transfer::TransferProviderContractError as Violation;
use tensorplan::core::transfer::*;
use tensorplan::{DType, Device, ErrorKind, Placed, graph};

const fn engine(id: u32, storage_classes: &'static [StorageClass]) -> Engine {
    Engine {
        id: EngineId(id),
        residency: Residency {
            backend_family: Some("chip"),
            allocation_domain: Some(AllocationDomainId(id)),
        },
        storage_classes,
    }
}

const ENGINES: [Engine; 2] = [
    engine(7, &[StorageClass::Flash]),
    engine(8, &[StorageClass::Sram, StorageClass::TightlyCoupled]),
];
const ROUTE: Route = Route {
    source: ENGINES[0].at(StorageClass::Flash),
    destination: ENGINES[1].at(StorageClass::Sram),
};

#[derive(Clone, Debug, PartialEq)]
struct Buffer {
    dtype: DType,
    shape: Vec<usize>,
    elements: Vec<i8>,
    placement: Placement,
    residency: Residency,
}

impl Resident for Buffer {
    type Shape = Vec<usize>;
    fn dtype(&self) -> DType {
        self.dtype
    }
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }
    fn buffer_length(&self) -> usize {
        self.elements.len()
    }
    fn placement(&self) -> Placement {
        self.placement
    }
    fn residency(&self) -> Residency {
        self.residency
    }
}

/// Copies soundly, and then does something to the copy.
struct Provider<T>(fn(&mut T));

impl TransferProvider<Buffer> for Provider<Buffer> {
    fn route(&self) -> Route {
        ROUTE
    }

    fn transfer(&self, source: &Buffer) -> tensorplan::core::Result<Buffer> {
        ErrorKind::Unsupported("an empty transfer").unless(!source.elements.is_empty())?;
        let mut copy = Buffer {
            placement: ROUTE.destination,
            residency: ENGINES[1].residency,
            ..source.clone()
        };
        self.0(&mut copy);
        Ok(copy)
    }
}

fn source() -> Buffer {
    Buffer {
        dtype: DType::I8,
        shape: vec![2, 3],
        elements: vec![1, 2, 3, 4, 5, 6],
        placement: ROUTE.source,
        residency: ENGINES[0].residency,
    }
}

fn violation(fault: fn(&mut Buffer)) -> Violation<Vec<usize>> {
    match Router::new(&ENGINES, &[&Provider(fault)])
        .unwrap()
        .transfer(&source(), ROUTE.destination)
    {
        Err(TransferError::Contract(violation)) => violation,
        other => panic!("{other:?}"),
    }
}

#[test]
fn six_faulty_providers_break_the_contract_in_six_ways() {
    let (destination_engine_id, destination_storage_class) = (EngineId(8), StorageClass::Sram);
    let uncountable = violation(|copy| copy.shape = vec![usize::MAX, 2]);
    assert!(
        matches!(uncountable, Violation::LogicalElementCount { .. })
            && std::error::Error::source(&uncountable).is_some()
    );
    assert_eq!(
        violation(|copy| copy.dtype = DType::U8),
        Violation::DTypeMismatch {
            expected: DType::I8,
            actual: DType::U8
        }
    );
    assert_eq!(
        violation(|copy| copy.shape.reverse()),
        Violation::ShapeMismatch {
            expected: vec![2, 3],
            actual: vec![3, 2]
        }
    );
    assert_eq!(
        violation(|copy| copy.elements.truncate(5)),
        Violation::InvalidBufferLength {
            expected: 6,
            actual: 5
        }
    );
    assert_eq!(
        violation(|copy| copy.placement.storage_class = StorageClass::TightlyCoupled),
        Violation::DestinationPlacementMismatch {
            destination_engine_id,
            destination_storage_class,
            actual: ENGINES[1].at(StorageClass::TightlyCoupled)
        }
    );
    assert_eq!(
        violation(|copy| copy.residency = ENGINES[0].residency),
        Violation::DestinationResidencyMismatch {
            destination_engine_id,
            destination_storage_class,
            actual_backend_family: Some("chip"),
            actual_allocation_domain: Some(AllocationDomainId(7))
        }
    );
    assert!(
        matches!(
            violation(|copy| *copy = Buffer {
                shape: vec![7],
                ..source()
            }),
            Violation::ShapeMismatch { .. }
        ),
        "the first failure is reported"
    );
}

#[test]
fn routes_are_checked_before_anything_is_copied() {
    let providers: [&dyn TransferProvider<Buffer>; 2] =
        [&Provider(|_| ()); 2].map(|provider| provider as _);
    assert_eq!(
        Router::new(&ENGINES, &providers).err(),
        Some(TransferError::DuplicateRoute(ROUTE))
    );
    assert_eq!(
        Router::new(&ENGINES[..1], &providers[..1]).err(),
        Some(TransferError::UnknownEndpoint(ROUTE.destination))
    );

    let (router, back) = (
        Router::new(&ENGINES, &providers[..1]).unwrap(),
        Route {
            source: ROUTE.destination,
            destination: ROUTE.source,
        },
    );
    assert_eq!(router.require(back), Err(TransferError::MissingRoute(back)));
    assert_eq!(
        router
            .transfer(&source(), ROUTE.destination)
            .unwrap()
            .elements,
        source().elements
    );
    assert!(matches!(
        router.transfer(
            &Buffer {
                elements: vec![],
                ..source()
            },
            ROUTE.destination
        ),
        Err(TransferError::Provider(_))
    ));
}

impl TransferProvider<Placed> for Provider<Placed> {
    fn route(&self) -> Route {
        ROUTE
    }

    fn transfer(&self, source: &Placed) -> tensorplan::core::Result<Placed> {
        let mut copy = Placed {
            placement: ROUTE.destination,
            ..source.clone()
        };
        self.0(&mut copy);
        Ok(copy)
    }
}

#[test]
fn a_tensor_leaves_its_allocation_domain_only_through_a_sound_provider() -> graph::Result<()> {
    let [near, far] = ENGINES.map(|engine| Device::with_engine("chip", engine, Portable));
    let x = near.tensor(&[1, 2], &[2])?.mul(3)?;
    assert!(matches!(
        x.to(&far),
        Err(graph::Error::Transfer(TransferError::MissingRoute(ROUTE)))
    ));
    assert!(matches!(
        x.to_through(&far, &[&Provider::<Placed>(|_| ())]),
        Err(graph::Error::Transfer(TransferError::Contract(_)))
    ));
    let moved = x.to_through(
        &far,
        &[&Provider::<Placed>(|copy| {
            copy.residency = ENGINES[1].residency
        })],
    )?;
    assert_eq!(moved.add(far.tensor(&[1], &[])?)?.to_vec::<i32>()?, [4, 7]);
    assert_eq!(x.to_vec::<i32>()?, [3, 6]);
    Ok(())
}
