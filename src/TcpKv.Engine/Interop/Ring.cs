using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>
/// An io_uring's two queues. Only the thread that made it may use it, and the kernel completes operations only inside
/// <see cref="Enter"/>, so the queues never change under the caller.
/// </summary>
internal sealed unsafe partial class Ring : IDisposable
{
    private const long SetupCall = 425, EnterCall = 426, RegisterCall = 427;
    private const uint SetupCompletionSize = 1 << 3, SetupSubmitAll = 1 << 7, SetupSingleIssuer = 1 << 12, SetupDeferTaskRun = 1 << 13;
    private const uint EnterGetEvents = 1, EnterRegisteredRing = 1 << 4, EnterNoIoWait = 1 << 7;
    private const uint FeatureNoIoWait = 1 << 17;
    private const uint CompletionsOverflowed = 1 << 1;
    private const uint RegisterRing = 20, UnregisterRing = 21;
    private const long SubmissionsOffset = 0x10000000;
    private const int ReadWrite = 3, SharedAndPopulated = 0x8001;

    private readonly int _descriptor;
    private readonly RingParameters _layout;
    private readonly byte* _rings;
    private readonly Submission* _submissions;
    private readonly Completion* _completions;
    private readonly uint _registeredIndex = uint.MaxValue;
    private readonly uint _waitFlags;
    private uint _submissionTail;
    private uint _completionHead;

    /// <exception cref="IOException">The kernel refuses; the message says why.</exception>
    public Ring(int submissionEntries, int completionEntries)
    {
        var layout = new RingParameters
        {
            CompletionEntries = (uint)completionEntries,
            Flags = SetupCompletionSize | SetupSubmitAll | SetupSingleIssuer | SetupDeferTaskRun,
        };
        _descriptor = Errno.Or(syscall(SetupCall, submissionEntries, (long)&layout, 0, 0, 0, 0));
        if (_descriptor < 0) throw new IOException(ExplainRefusal(_descriptor));

        _layout = layout;
        // Otherwise the kernel counts a loop that waits for clients as waiting for a disk. Linux 6.15 has the flag.
        _waitFlags = EnterGetEvents | ((layout.Features & FeatureNoIoWait) != 0 ? EnterNoIoWait : 0);
        try
        {
            _rings = Map(RingBytes, 0);
            _submissions = (Submission*)Map(SubmissionBytes, SubmissionsOffset);
            _completions = (Completion*)(_rings + layout.Completions);
            for (uint index = 0; index < layout.SubmissionEntries; index++) Field(layout.SubmissionArray + index * sizeof(uint)) = index;

            // Saves looking the descriptor up on every call.
            uint* update = stackalloc uint[] { uint.MaxValue, 0, (uint)_descriptor, 0 };
            Errno.ThrowIfFailed(Register(RegisterRing, update), "registering the ring");
            _registeredIndex = update[0];
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    public int CompletionCount => (int)(Volatile.Read(ref Field(_layout.CompletionTail)) - _completionHead);

    /// <summary>Whether the kernel holds more completions, which didn't fit. The next <see cref="Enter"/> brings them.</summary>
    public bool HasOverflowed => (Volatile.Read(ref Field(_layout.SubmissionFlags)) & CompletionsOverflowed) != 0;

    private uint Unsubmitted => _submissionTail - Volatile.Read(ref Field(_layout.SubmissionHead));

    private nuint RingBytes => _layout.SubmissionArray + _layout.SubmissionEntries * sizeof(uint);

    private nuint SubmissionBytes => _layout.SubmissionEntries * (nuint)sizeof(Submission);

    public Completion CompletionAt(int index) => _completions[(_completionHead + (uint)index) & (_layout.CompletionEntries - 1)];

    public void ReleaseCompletions(int count) => Volatile.Write(ref Field(_layout.CompletionHead), _completionHead += (uint)count);

    /// <summary>Queues an operation for the caller to fill in. A full queue is submitted first.</summary>
    public ref Submission Queue(RingOpcode opcode, int descriptor, ulong token)
    {
        if (Unsubmitted == _layout.SubmissionEntries) Submit(0, 0);

        ref Submission entry = ref _submissions[_submissionTail++ & (_layout.SubmissionEntries - 1)];
        entry = default;
        (entry.Opcode, entry.Descriptor, entry.Token) = (opcode, descriptor, token);
        return ref entry;
    }

    /// <summary>Submits everything queued, and collects completions.</summary>
    public void Enter(bool mayBlock) => Submit(mayBlock ? 1 : 0, _waitFlags);

    public int Register(uint operation, void* argument) => Errno.Or(syscall(RegisterCall, _descriptor, operation, (long)argument, 1, 0, 0));

    public void Dispose()
    {
        uint* update = stackalloc uint[] { _registeredIndex, 0, 0, 0 };
        if (_registeredIndex != uint.MaxValue) Register(UnregisterRing, update);
        if (_submissions is not null) _ = munmap(_submissions, SubmissionBytes);
        if (_rings is not null) _ = munmap(_rings, RingBytes);
        Libc.Close(_descriptor);
    }

    private static string ExplainRefusal(int error) => error switch
    {
        Errno.NotPermitted => "io_uring is forbidden here, by a seccomp profile such as Docker's default or by kernel.io_uring_disabled",
        Errno.NotImplemented => "io_uring is missing from this kernel, or hidden by a sandbox",
        Errno.Invalid => "io_uring needs Linux 6.1 or later",
        Errno.NoMemory => "io_uring can't lock the memory for its rings; raise ulimit -l",
        _ => $"io_uring_setup failed: {Errno.Describe(error)}",
    };

    private void Submit(int minCompletions, uint flags)
    {
        Volatile.Write(ref Field(_layout.SubmissionTail), _submissionTail);
        do
        {
            int result = Errno.Or(syscall(EnterCall, _registeredIndex, Unsubmitted, minCompletions, flags | EnterRegisteredRing, 0, 0));
            if (result is not (Errno.Interrupted or Errno.WouldBlock or Errno.Busy)) Errno.ThrowIfFailed(result, "io_uring_enter");
        }
        while (Unsubmitted != 0);
    }

    private ref uint Field(uint offset) => ref *(uint*)(_rings + offset);

    private byte* Map(nuint length, long offset)
    {
        nint address = mmap(0, length, ReadWrite, SharedAndPopulated, _descriptor, offset);
        if (address == -1) Errno.ThrowIfFailed(Errno.Or(address), "mapping the ring");
        return (byte*)address;
    }

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial long syscall(long number, long first, long second, long third, long fourth, long fifth, long sixth);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial nint mmap(nint address, nuint length, int protection, int flags, int descriptor, long offset);

    [LibraryImport(Libc.Library)]
    private static partial int munmap(void* address, nuint length);
}
