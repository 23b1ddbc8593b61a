//! Gives the linker the flags that a Node addon needs.

fn main() {
    napi_build::setup();
}
