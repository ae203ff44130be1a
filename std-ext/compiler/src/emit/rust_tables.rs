//! A plan's pools as a Rust static.

use crate::Compiled;
use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};
use std::ops::Range;
use tensorplan_core::kernel::Room;
use tensorplan_core::plan::{Place, Quantization, Step};
use tensorplan_graph::Port;

pub fn number(value: impl TryInto<u64>) -> Literal {
    Literal::u64_unsuffixed(value.try_into().unwrap_or(u64::MAX))
}

/// The statics `CONSTANTS` and `PROGRAM`. `ranges` are those of the inputs and outputs.
pub fn program(compiled: &Compiled, ranges: &[Range<usize>]) -> TokenStream {
    let parts = compiled.plan.parts();
    let constants = Literal::byte_string(parts.aligned_constants());
    let constant_bytes = number(parts.aligned_constants().len());
    let steps = parts.steps.iter().map(step);
    let places = parts.places.iter().map(place);
    let kernels = compiled.kernels.iter().map(|kernel| {
        let path: TokenStream = kernel.path().parse().expect("a kernel's path is Rust");
        quote!(::tensorplan_core::kernel::run::<::#path>)
    });
    let regions = parts.regions.iter().map(|&Room { bytes, alignment }| {
        let (bytes, alignment) = (number(bytes), number(alignment));
        quote!(Room { bytes: #bytes, alignment: #alignment })
    });
    let (input_ranges, output_ranges) = ranges.split_at(compiled.inputs.len());
    let inputs = compiled.inputs.iter().zip(input_ranges).map(port);
    let outputs = compiled.outputs.iter().zip(output_ranges).map(port);
    let (ops, dtypes) = (number(compiled.usage.ops), number(compiled.usage.dtypes));
    let initial_state = Literal::byte_string(&compiled.initial_state);
    quote! {
        static CONSTANTS: ::tensorplan_core::tensor::Aligned<[u8; #constant_bytes]> =
            ::tensorplan_core::tensor::Aligned(*#constants);

        /// The plan, with the names, shapes and quantisation of its inputs and outputs.
        #[allow(unsafe_code, unused_imports, clippy::undocumented_unsafe_blocks, clippy::unreadable_literal)]
        pub static PROGRAM: ::tensorplan_core::plan::Program = {
            use ::tensorplan_core::{DType, kernel::Room, plan::*};
            #[allow(dead_code)]
            type Loops = ::tensorplan_core::kernel::loops::Plain<#ops, #dtypes>;
            let parts: PlanParts<Borrowed<'static>> = PlanParts {
                steps: &[#(#steps),*],
                places: &[#(#places),*],
                kernels: &[#(#kernels),*],
                constants: &CONSTANTS.0,
                regions: &[#(#regions),*],
                external_inputs: 0,
                workers: 1,
            };
            Program {
                plan: unsafe { Plan::new_unchecked(parts) },
                inputs: &[#(#inputs),*],
                outputs: &[#(#outputs),*],
                initial_state: #initial_state,
            }
        };
    }
}

fn step(step: &Step) -> TokenStream {
    let [opcode, index, inputs, outputs] =
        [step.opcode.0, step.index, step.inputs, step.outputs].map(number);
    let [first_place, target] = [step.first_place, step.target].map(number);
    let [extent, cost] = [step.extent, step.cost].map(number);
    quote!(Step {
        opcode: Opcode(#opcode), index: #index, inputs: #inputs, outputs: #outputs,
        first_place: #first_place, target: #target, extent: #extent, cost: #cost,
    })
}

fn place(place: &Place) -> TokenStream {
    let region = format_ident!("{}", ["CONSTANTS", "ARENA", "STATE"][place.region.index()]);
    let [offset, bytes] = [place.offset, place.bytes].map(number);
    quote!(Place { region: Region::#region, offset: #offset, bytes: #bytes })
}

fn port((port, range): (&Port, &Range<usize>)) -> TokenStream {
    let (name, dtype) = (
        &port.name,
        format_ident!("{}", format!("{:?}", port.tensor_type.dtype)),
    );
    let shape = port.tensor_type.shape.iter().map(|&size| number(size));
    let quantization =
        port.quantization
            .map_or(quote!(None), |Quantization { scale, zero_point }| {
                let bits = number(scale.to_bits());
                quote!(Some(Quantization { scale: f32::from_bits(#bits), zero_point: #zero_point }))
            });
    let [start, end] = [range.start, range.end].map(number);
    quote!(Port { name: #name, dtype: DType::#dtype, shape: &[#(#shape),*], quantization: #quantization, bytes: #start..#end })
}
