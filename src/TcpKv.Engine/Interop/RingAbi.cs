using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary><c>io_uring_sqe</c>.</summary>
[StructLayout(LayoutKind.Explicit, Size = 64)]
internal struct Submission
{
    [FieldOffset(0)] public RingOpcode Opcode;
    [FieldOffset(1)] public SubmissionOptions Options;
    [FieldOffset(2)] public ushort OperationOptions;
    [FieldOffset(4)] public int Descriptor;
    [FieldOffset(8)] public ulong Offset;
    [FieldOffset(16)] public ulong Address;
    [FieldOffset(24)] public uint Length;
    [FieldOffset(28)] public int CallFlags;
    [FieldOffset(32)] public ulong Token;
    [FieldOffset(44)] public uint TotalLength;
}

/// <summary><c>io_uring_cqe</c>.</summary>
[StructLayout(LayoutKind.Sequential)]
internal readonly struct Completion
{
    public readonly ulong Token;
    public readonly int Result;
    private readonly uint _flags;

    public bool HasBuffer => (_flags & 1) != 0;

    /// <summary>False for the last completion of an operation, whatever its result.</summary>
    public bool HasMore => (_flags & 2) != 0;

    public ushort BufferId => (ushort)(_flags >> 16);
}

internal enum RingOpcode : byte
{
    Poll = 6,
    Accept = 13,
    Cancel = 14,
    Close = 19,
    Send = 26,
    Receive = 27,
}

[Flags]
internal enum SubmissionOptions : byte
{
    None = 0,
    SelectBuffer = 1 << 5,
    SkipSuccess = 1 << 6,
}

/// <summary><c>io_uring_params</c>: what is asked for, and where the kernel put each field of the rings.</summary>
[StructLayout(LayoutKind.Explicit, Size = 120)]
internal struct RingParameters
{
    [FieldOffset(0)] public uint SubmissionEntries;
    [FieldOffset(4)] public uint CompletionEntries;
    [FieldOffset(8)] public uint Flags;
    [FieldOffset(20)] public uint Features;
    [FieldOffset(40)] public uint SubmissionHead;
    [FieldOffset(44)] public uint SubmissionTail;
    [FieldOffset(56)] public uint SubmissionFlags;
    [FieldOffset(64)] public uint SubmissionArray;
    [FieldOffset(80)] public uint CompletionHead;
    [FieldOffset(84)] public uint CompletionTail;
    [FieldOffset(100)] public uint Completions;
}
