using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// A lock for writers that readers only watch: a reader notes the version, reads, and keeps the result if the
/// version is unchanged. The version is odd while the lock is held.
/// </summary>
/// <remarks>Padded, so that taking the lock disturbs no cache line but its own.</remarks>
[StructLayout(LayoutKind.Explicit, Size = 128)]
internal struct SequenceLock
{
    [FieldOffset(64)]
    private long _version;

    /// <summary>The version to check a read against. If a writer holds the lock, no check will accept this version.</summary>
    public long BeginRead() => Volatile.Read(ref _version) & ~1L;

    /// <summary>Whether everything read since <paramref name="version"/> was obtained is free of other threads' writes.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public bool IsUnchanged(long version)
    {
        Volatile.ReadBarrier();
        return Volatile.Read(ref _version) == version;
    }

    /// <summary>Takes the lock. The version returned stays unchanged until <see cref="Exit"/>.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public long Enter()
    {
        long free = BeginRead();
        return Interlocked.CompareExchange(ref _version, free + 1, free) == free ? free + 1 : EnterContended();
    }

    public bool IsHeld(long version) => (version & 1) == 1 && Volatile.Read(ref _version) == version;

    public void Exit(long version)
    {
        Debug.Assert(IsHeld(version), "Only the holder lets go of the lock.");
        Volatile.Write(ref _version, version + 1);
    }

    /// <summary>Takes the lock until the result is disposed, for paths where a try block costs nothing that matters.</summary>
    [UnscopedRef]
    public Scope EnterScope() => new(ref this);

    [MethodImpl(MethodImplOptions.NoInlining)]
    private long EnterContended()
    {
        // A holder needs well under a microsecond unless it was preempted, so yield to it long before sleeping.
        const int SpinsBeforeSleeping = 200;
        for (SpinWait wait = default; ; wait.SpinOnce(SpinsBeforeSleeping))
        {
            long seen = Volatile.Read(ref _version);
            if ((seen & 1) == 0 && Interlocked.CompareExchange(ref _version, seen + 1, seen) == seen)
                return seen + 1;
        }
    }

    public readonly ref struct Scope
    {
        private readonly ref SequenceLock _owner;

        public Scope(ref SequenceLock owner)
        {
            _owner = ref owner;
            Version = owner.Enter();
        }

        public long Version { get; }

        public void Dispose() => _owner.Exit(Version);
    }
}
