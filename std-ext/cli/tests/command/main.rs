//! The command, as a user or a script calls it.

mod arrays;
mod echo;
mod folder;
mod media;
mod subcommands;
mod tables;
