using System.Runtime.InteropServices;

namespace TcpKv.Engine.Tests.Support;

/// <summary>Forbids io_uring as Docker's default profile does.</summary>
internal static class Seccomp
{
    /// <summary>Every thread and process that this thread starts inherits the filter, the pool's included, so call it only in a child.</summary>
    public static void ForbidIoUringOnThisThread()
    {
        const int SetNoNewPrivileges = 38, SetSeccomp = 22, FilterMode = 2;
        const ushort LoadWord = 0x20, JumpIfEqual = 0x15, Return = 0x06;
        const uint IoUringSetup = 425, FailWithEperm = 0x0005_0001, Allow = 0x7fff_0000;

        Instruction[] filter = GC.AllocateArray<Instruction>(4, pinned: true);
        filter[0] = new(LoadWord, 0, 0, 0);
        filter[1] = new(JumpIfEqual, 0, 1, IoUringSetup);
        filter[2] = new(Return, 0, 0, FailWithEperm);
        filter[3] = new(Return, 0, 0, Allow);
        Assert.Equal(0, prctl(SetNoNewPrivileges, 1, null, 0, 0));
        Assert.Equal(0, prctl(SetSeccomp, FilterMode, [filter.Length, Marshal.UnsafeAddrOfPinnedArrayElement(filter, 0)], 0, 0));
        GC.KeepAlive(filter);
    }

    [DllImport("libc")]
    private static extern int prctl(int option, nint value, nint[]? program, nint unused, nint alsoUnused);

    [StructLayout(LayoutKind.Sequential)]
    private readonly record struct Instruction(ushort Code, byte IfTrue, byte IfFalse, uint Operand);
}
