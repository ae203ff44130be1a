//! Compiles the model into this firmware.

fn main() -> Result<(), tensorplan_build::Error> {
    tensorplan_build::Model::new("../../models/digits/model.tflite")
        .name("digits")
        .max_ram(4 * 1024)
        .generate()?;

    Ok(())
}
