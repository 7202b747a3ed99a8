using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>The receive buffers that all of a ring's connections share, and the queue through which the kernel takes them.</summary>
internal sealed unsafe class ProvidedBuffers : IDisposable
{
    private const uint RegisterBufferRing = 22, UnregisterBufferRing = 23;
    private const int CacheLine = 64;

    private readonly Ring _ring;
    private readonly int _count;
    private readonly int _stride;
    private readonly Entry* _entries;
    private readonly byte* _bytes;
    private ushort _tail;

    public ProvidedBuffers(Ring ring, int count, int bufferBytes)
    {
        // Most requests fill only a buffer's first line. At a power-of-two stride those would all compete for one cache set.
        (_ring, _count, BufferBytes, _stride) = (ring, count, bufferBytes, bufferBytes + 3 * CacheLine);
        nuint page = (nuint)Environment.SystemPageSize, queueBytes = Math.Max((nuint)(count * sizeof(Entry)), page);
        _entries = (Entry*)NativeMemory.AlignedAlloc(queueBytes, page);
        NativeMemory.Clear(_entries, queueBytes);

        ulong* registration = stackalloc ulong[] { (ulong)_entries, (ulong)count, 0, 0, 0 };
        int result = ring.Register(RegisterBufferRing, registration);
        if (result < 0) NativeMemory.AlignedFree(_entries);
        Errno.ThrowIfFailed(result, "registering io_uring's buffers");

        _bytes = (byte*)NativeMemory.AlignedAlloc((nuint)count * (nuint)_stride, CacheLine);
        for (int id = 0; id < count; id++) GiveBack((ushort)id);
    }

    public int BufferBytes { get; }

    public ReadOnlySpan<byte> Read(ushort id, int length) => new(_bytes + (long)id * _stride, length);

    public void GiveBack(ushort id)
    {
        Entry* entry = _entries + (_tail & (_count - 1));
        entry->Address = _bytes + (long)id * _stride;
        (entry->Length, entry->Id) = (BufferBytes, id);
        Volatile.Write(ref _entries->Tail, ++_tail);
    }

    /// <summary>No receive may be in flight.</summary>
    public void Dispose()
    {
        ulong* group = stackalloc ulong[] { 0, 0, 0, 0, 0 };
        _ring.Register(UnregisterBufferRing, group);
        NativeMemory.AlignedFree(_bytes);
        NativeMemory.AlignedFree(_entries);
    }

    /// <summary><c>io_uring_buf</c>. The first entry's spare field is the queue's tail.</summary>
    [StructLayout(LayoutKind.Sequential)]
    private struct Entry
    {
        public byte* Address;
        public int Length;
        public ushort Id;
        public ushort Tail;
    }
}
