using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

[Flags]
internal enum EpollEvents : uint
{
    In = 0x1,
    Urgent = 0x2,
    Out = 0x4,
    Error = 0x8,
    HangUp = 0x10,
    PeerHangUp = 0x2000,
    Exclusive = 1u << 28,
    EdgeTriggered = 1u << 31,
}

internal readonly record struct EpollEvent(EpollEvents Events, int Token);

/// <summary>An epoll instance. Any number of threads may wait on it.</summary>
internal sealed unsafe partial class Epoll : IDisposable
{
    public const int MaxEvents = 256;
    private const int ControlAdd = 1;
    private const int ControlDelete = 2;
    private const int ControlChange = 3;

    // struct epoll_event is packed on x64 only.
    private static readonly int EventBytes = RuntimeInformation.ProcessArchitecture == Architecture.X64 ? 12 : 16;

    private readonly int _descriptor = Errno.ThrowIfFailed(Errno.Or(epoll_create1(Libc.CloseOnExec)), "epoll_create1");

    public int Descriptor => _descriptor;

    public int Add(int descriptor, EpollEvents events, int token) => Control(ControlAdd, descriptor, events, token);

    public int Change(int descriptor, EpollEvents events, int token) => Control(ControlChange, descriptor, events, token);

    public void Remove(int descriptor) => _ = epoll_ctl(_descriptor, ControlDelete, descriptor, null);

    /// <summary>Returns the number of events. A signal, such as the one with which the runtime stops threads, gives none.</summary>
    [SkipLocalsInit]
    public int Wait(Span<EpollEvent> events, int timeoutMs)
    {
        byte* entries = stackalloc byte[MaxEvents * 16];
        int count = Errno.Or(epoll_wait(_descriptor, entries, Math.Min(events.Length, MaxEvents), timeoutMs));
        for (int index = 0; index < count; index++)
        {
            byte* entry = entries + index * EventBytes;
            events[index] = new EpollEvent(*(EpollEvents*)entry, Unsafe.ReadUnaligned<int>(entry + EventBytes - sizeof(long)));
        }
        return count == Errno.Interrupted ? 0 : Errno.ThrowIfFailed(count, "epoll_wait");
    }

    public void Dispose() => Libc.Close(_descriptor);

    private int Control(int operation, int descriptor, EpollEvents events, int token)
    {
        byte* entry = stackalloc byte[16];
        *(EpollEvents*)entry = events;
        Unsafe.WriteUnaligned(entry + EventBytes - sizeof(long), token);
        return Errno.Or(epoll_ctl(_descriptor, operation, descriptor, entry));
    }

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int epoll_create1(int flags);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int epoll_ctl(int epoll, int operation, int descriptor, byte* entry);

    [LibraryImport(Libc.Library, SetLastError = true)]
    private static partial int epoll_wait(int epoll, byte* entries, int maxEntries, int timeoutMs);
}
