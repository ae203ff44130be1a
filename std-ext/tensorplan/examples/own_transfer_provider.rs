//! Moves a tensor to a device that has memory of its own, through a provider of one's own.

use tensorplan::core::kernel::Portable;
use tensorplan::core::transfer::{
    AllocationDomainId, Engine, EngineId, Residency, Route, StorageClass, TransferProvider,
};
use tensorplan::{Device, Placed};

const COPROCESSOR: Engine = Engine {
    id: EngineId(100),
    residency: Residency {
        backend_family: Some("coprocessor"),
        allocation_domain: Some(AllocationDomainId(1)),
    },
    storage_classes: &[StorageClass::Sram],
};

/// Copies in bursts, as a DMA channel would.
struct Dma {
    host: Engine,
}

impl TransferProvider<Placed> for Dma {
    fn route(&self) -> Route {
        Route {
            source: self.host.at(StorageClass::Pageable),
            destination: COPROCESSOR.at(StorageClass::Sram),
        }
    }

    fn transfer(&self, source: &Placed) -> tensorplan::core::Result<Placed> {
        let mut array = source.array.clone();
        for (target, burst) in array
            .bytes_mut()
            .chunks_mut(32)
            .zip(source.array.bytes().chunks(32))
        {
            target.copy_from_slice(burst);
        }
        Ok(Placed {
            array,
            placement: self.route().destination,
            residency: COPROCESSOR.residency,
        })
    }
}

fn main() -> tensorplan::Result<()> {
    let (host, coprocessor) = (
        Device::portable(),
        Device::with_engine("coprocessor", COPROCESSOR, Portable),
    );
    let x = host.tensor(&[1.0f32, 4.0, 9.0], &[3])?;

    println!("with no provider: {}", x.to(&coprocessor).unwrap_err());
    let moved = x.to_through(
        &coprocessor,
        &[&Dma {
            host: host.engine(),
        }],
    )?;
    println!("through the DMA channel: {}", moved.sqrt()?);
    Ok(())
}
