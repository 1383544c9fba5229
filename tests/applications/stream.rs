// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
//! Sends bytes from one thread to another over librdmacm's rsockets.
use std::io::Error;
use std::mem::size_of;
use std::ptr::null_mut;
use std::thread;

const SIZE: usize = 1 << 20;
const AF_INET: u16 = 2;
const SOCK_STREAM: i32 = 1;

#[repr(C)]
struct SockaddrIn {
    family: u16,
    port: u16,
    address: [u8; 4],
    zero: [u8; 8],
}

static ADDRESS: SockaddrIn = SockaddrIn {
    family: AF_INET,
    port: 7471u16.to_be(),
    address: [127, 0, 0, 1],
    zero: [0; 8],
};
const LENGTH: u32 = size_of::<SockaddrIn>() as u32;

#[link(name = "rdmacm")]
extern "C" {
    fn rsocket(domain: i32, kind: i32, protocol: i32) -> i32;
    fn rbind(socket: i32, address: &SockaddrIn, length: u32) -> i32;
    fn rlisten(socket: i32, backlog: i32) -> i32;
    fn raccept(socket: i32, address: *mut SockaddrIn, length: *mut u32) -> i32;
    fn rconnect(socket: i32, address: &SockaddrIn, length: u32) -> i32;
    fn rwrite(socket: i32, bytes: *const u8, count: usize) -> isize;
    fn rread(socket: i32, bytes: *mut u8, count: usize) -> isize;
    fn rclose(socket: i32) -> i32;
}

#[track_caller]
fn checked<T: Default + PartialOrd>(result: T) -> T {
    assert!(result >= T::default(), "{}", Error::last_os_error());
    result
}

fn send(mut rest: &[u8]) {
    unsafe {
        let socket = checked(rsocket(AF_INET.into(), SOCK_STREAM, 0));
        checked(rconnect(socket, &ADDRESS, LENGTH));
        while !rest.is_empty() {
            rest = &rest[checked(rwrite(socket, rest.as_ptr(), rest.len())) as usize..];
        }
        checked(rclose(socket));
    }
}

fn receive(listener: i32) -> Vec<u8> {
    let socket = checked(unsafe { raccept(listener, null_mut(), null_mut()) });
    let mut received = Vec::new();
    let mut piece = [0; 65536];
    loop {
        match checked(unsafe { rread(socket, piece.as_mut_ptr(), piece.len()) }) {
            0 => return received,
            count => received.extend(&piece[..count as usize]),
        }
    }
}

fn main() {
    let message: Vec<u8> = (0..SIZE).map(|i| (i % 251) as u8).collect();
    let listener = checked(unsafe { rsocket(AF_INET.into(), SOCK_STREAM, 0) });
    checked(unsafe { rbind(listener, &ADDRESS, LENGTH) });
    checked(unsafe { rlisten(listener, 1) });

    let receiver = thread::spawn(move || receive(listener));
    send(&message);
    assert!(receiver.join().unwrap() == message, "the bytes differ");
    println!("{} bytes are right", SIZE);
}
