//! perf.data files of every shape, and the captures that they must give.

mod code;
mod damage;
mod etm;
mod file;
mod kernel;
mod kernel_flow;
mod kernel_names;
mod made_captures;
mod pt;
mod simpleperf;
mod switches;
mod threads;
