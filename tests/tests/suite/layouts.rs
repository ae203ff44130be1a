//! Views against index arithmetic on plain vectors.

use fastrand::Rng;
use tensorplan::core::tensor::{FixedTensor, LayoutBuf, Shape, Slice, View, resolve_axis};
use tensorplan::core::{DType, ErrorKind};
use tensorplan::{Array, FunctionBuilder, Program};
use tensorplan_tests::devices;

fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |prefixes, &size| {
        prefixes
            .iter()
            .flat_map(|prefix| (0..size).map(move |index| [&prefix[..], &[index]].concat()))
            .collect()
    })
}

/// The elements of `shape`, each read from the index of `old` that `source` gives.
fn regather(
    data: &[i32],
    old: &[usize],
    shape: &[usize],
    source: impl Fn(Vec<usize>) -> Vec<usize>,
) -> Vec<i32> {
    let position = |index: Vec<usize>| {
        index
            .iter()
            .zip(old)
            .fold(0, |position, (index, size)| position * size + index)
    };
    indices(shape)
        .into_iter()
        .map(|index| data[position(source(index))])
        .collect()
}

#[test]
fn chains_of_views_pick_the_right_elements() {
    let (mut random, devices) = (Rng::with_seed(0), devices::all());
    for round in 0..1500 {
        let mut shape: Vec<usize> = (0..random.usize(1..5))
            .map(|_| random.usize(1..5))
            .collect();
        let mut data: Vec<i32> = (0..shape.iter().product::<usize>() as i32).collect();
        let (input, mut builder) = (
            Array::new(&data, &shape).unwrap(),
            FunctionBuilder::default(),
        );
        let mut tensor = builder.input("x", DType::I32, &shape).unwrap();
        for _ in 0..4 {
            let (old, axis) = (shape.clone(), random.usize(..shape.len()));
            match random.u8(..4) {
                0 => {
                    let mut order: Vec<usize> = (0..shape.len()).collect();
                    random.shuffle(&mut order);
                    shape = order.iter().map(|&axis| old[axis]).collect();
                    let source = |index: Vec<usize>| {
                        (0..old.len())
                            .map(|axis| index[order.iter().position(|&from| from == axis).unwrap()])
                            .collect()
                    };
                    data = regather(&data, &old, &shape, source);
                    tensor = tensor
                        .permute(order.iter().map(|&axis| axis as isize))
                        .unwrap();
                }
                1 => {
                    let (start, step) =
                        (random.usize(..old[axis]), [-2, -1, 1, 2][random.usize(..4)]);
                    let kept: Vec<usize> = (0..)
                        .map_while(|count| {
                            start
                                .checked_add_signed(count * step)
                                .filter(|&at| at < old[axis])
                        })
                        .collect();
                    shape[axis] = kept.len();
                    data = regather(&data, &old, &shape, |mut index| {
                        index[axis] = kept[index[axis]];
                        index
                    });
                    tensor = tensor
                        .strided_slice(axis as isize, start, kept.len(), step)
                        .unwrap();
                }
                2 => {
                    shape = old
                        .iter()
                        .map(|&size| if size == 1 { random.usize(1..4) } else { size })
                        .collect();
                    data = regather(&data, &old, &shape, |index| {
                        index
                            .iter()
                            .zip(&old)
                            .map(|(index, size)| index % size)
                            .collect()
                    });
                    tensor = tensor.broadcast_to(&shape).unwrap();
                }
                _ => {
                    let factor = (1..=random.usize(1..5))
                        .rfind(|factor| old[axis] % factor == 0)
                        .unwrap();
                    shape[axis] /= factor;
                    shape.insert(axis + 1, factor);
                    let merged = random.usize(1..shape.len());
                    shape[merged - 1] *= shape.remove(merged);
                    tensor = tensor.reshape(&shape).unwrap();
                }
            }
        }
        builder.output("y", &tensor);
        let outputs = devices::run(
            &Program::from(builder.finish().unwrap()),
            &devices[round % devices.len()],
            &[input],
        )
        .unwrap();
        assert_eq!(
            (outputs[0].shape(), outputs[0].as_slice::<i32>().unwrap()),
            (&shape[..], &data[..])
        );
    }
}

#[test]
fn a_view_reads_backwards_and_refuses_a_reshape_that_needs_a_copy() {
    let matrix = View::<i32, 2>::new(&[0, 1, 2, 3, 4, 5], &[2, 3]).unwrap();
    let reversed = matrix
        .slice(
            1,
            Slice {
                start: 2,
                count: 3,
                step: -1,
            },
        )
        .unwrap();
    assert_eq!(
        [[0, 0], [1, 2], [2, 0]].map(|index| reversed.get(&index)),
        [Some(2), Some(3), None]
    );
    assert!(matches!(
        reversed.reshape(&[6]).unwrap_err().kind,
        ErrorKind::InvalidLayout(_)
    ));
    assert_eq!(matrix.reshape(&[3, 2]).unwrap().get(&[2, 0]), Some(4));
}

#[test]
fn fixed_buffers_refuse_what_does_not_fit() {
    assert_eq!(
        Shape::<2>::new(&[1, 1, 1]).unwrap_err().kind,
        ErrorKind::RankTooLarge { rank: 3, limit: 2 }
    );
    assert_eq!(
        FixedTensor::<f32, 5, 2>::zeros(&[2, 3]).unwrap_err().kind,
        ErrorKind::BufferTooSmall { needed: 6, got: 5 }
    );
    assert_eq!(
        resolve_axis(-3, 2).unwrap_err().kind,
        ErrorKind::InvalidAxis { axis: -3, rank: 2 }
    );
    assert!(matches!(
        Shape::<2>::new(&[usize::MAX, 2]).unwrap_err().kind,
        ErrorKind::InvalidLayout(_)
    ));
    assert!(matches!(
        LayoutBuf::<1>::strided(DType::I8, &[3], &[-1], 1)
            .unwrap_err()
            .kind,
        ErrorKind::InvalidLayout(_)
    ));
}
