using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Core;

/// <summary>
/// What a model does for one <see cref="Connection"/>: it works the socket, keeps one deadline, and runs the connection
/// when asked. It is a base class, so that the core's half and the model's are one object. It is the socket's one owner,
/// and counts its users: the connection itself until it has closed, and whoever else holds it.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "The model closes the application's socket with its own.")]
internal abstract class ConnectionDriver
{
    private ApplicationSocket? _applicationSocket;
    private int _socketUsers = 1;
    private bool _isScheduled;

    /// <summary>This connection's index in its model's <see cref="DeadlineHeap"/>.</summary>
    public int HeapIndex { get; set; } = DeadlineHeap.Absent;

    /// <summary>Code outside the model reads the descriptor only through a <see cref="SocketLease"/>.</summary>
    public virtual int DescriptorForLease => -1;

    /// <summary>Whether <see cref="CloseSocket"/> has been called, which may be some time after the connection has closed.</summary>
    public bool IsSocketClosed { get; private set; }

    /// <summary>Whether the model may still hold bytes after it has said that they were sent.</summary>
    public virtual bool BuffersOutput => false;

    /// <summary>Null for a model that has only a descriptor.</summary>
    protected virtual Socket? ModelSocket => null;

    /// <summary>Has <see cref="Connection.Advance"/> called soon. Any thread may ask.</summary>
    public void Schedule()
    {
        if (!Interlocked.Exchange(ref _isScheduled, true)) Enqueue();
    }

    /// <summary>Like <see cref="Schedule"/>, but leaves the waking of a sleeping loop to the caller, who may have more to queue.</summary>
    public IWakeable? ScheduleWithoutWake() => Interlocked.Exchange(ref _isScheduled, true) ? null : EnqueueWithoutWake();

    /// <summary>The model calls this as it begins the run that <see cref="Enqueue"/> asked for.</summary>
    public void BeginScheduledRun() => Interlocked.Exchange(ref _isScheduled, false);

    /// <summary>Keeps the socket open until <see cref="ReleaseSocket"/>. False if it is too late. Any thread may ask.</summary>
    public bool TryHoldSocket()
    {
        for (int users = Volatile.Read(ref _socketUsers); users > 0; users = Volatile.Read(ref _socketUsers))
        {
            if (Interlocked.CompareExchange(ref _socketUsers, users + 1, users) == users) return true;
        }
        return false;
    }

    /// <summary>After the last user, a run closes the socket, so that only the model ever does.</summary>
    public void ReleaseSocket()
    {
        if (Interlocked.Decrement(ref _socketUsers) == 0) Schedule();
    }

    /// <summary>Makes the <see cref="ApplicationSocket"/>, or returns null if the socket has been closed. It may be called once, by any thread.</summary>
    public Socket? ShareSocket(EndPoint? peer, Action onDisposed)
    {
        using var lease = new SocketLease(this);
        if (!lease.IsOpen) return null;

        SafeSocketHandle handle = ModelSocket?.SafeHandle ?? new SafeSocketHandle(lease.Descriptor, ownsHandle: true);
        try
        {
            return _applicationSocket = new ApplicationSocket(handle, ModelSocket?.Blocking ?? true, peer, onDisposed);
        }
        catch when (ModelSocket is null)
        {
            // The model still closes the descriptor. The handle's finalizer would close it again, when it may be another client's.
            handle.SetHandleAsInvalid();
            throw;
        }
    }

    /// <summary>Null if the system doesn't tell, or the socket has been closed.</summary>
    public IPEndPoint? FindBoundEndPoint()
    {
        using var lease = new SocketLease(this);
        try
        {
            return lease.Descriptor == -1 ? null
                : ModelSocket is { } socket ? socket.LocalEndPoint as IPEndPoint
                : LinuxSocket.LocalEndPoint(lease.Descriptor);
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            return null;
        }
    }

    /// <summary>Asks the kernel, without reading. This and the next two methods neither block nor throw.</summary>
    public virtual PeerState ReadPeerState() => PeerState.Open;

    public virtual bool HasUnreadInput() => false;

    /// <summary>Returns null where the system doesn't tell.</summary>
    public virtual Delivery? ReadDelivery() => null;

    /// <summary>Starts sending. It never blocks, and reports an error as a send in flight followed by an abort.</summary>
    /// <param name="bytes">They stay in place until the send has ended.</param>
    /// <param name="isLast">The FIN follows at once, so both may leave in one packet.</param>
    /// <param name="sent">How many bytes were taken during this call.</param>
    /// <returns>True if all were taken. Otherwise the send is in flight until <see cref="Connection.SendCompleted"/>.</returns>
    public abstract bool Send(ArraySegment<byte> bytes, bool isLast, out int sent);

    /// <summary>
    /// Sends FIN. A model that still buffers output returns false, and calls <see cref="Connection.SendCompleted"/> to be
    /// asked again.
    /// </summary>
    public abstract bool TryShutdownSend();

    /// <summary>The connection has closed, and uses its socket no more.</summary>
    protected void LeaveSocket() => Interlocked.Decrement(ref _socketUsers);

    /// <summary>True once, when the socket has no user left. The caller then calls <see cref="CloseSocket"/>.</summary>
    protected bool TryBeginSocketClose() => !IsSocketClosed && Volatile.Read(ref _socketUsers) == 0 && (IsSocketClosed = true);

    /// <summary>For the model's close. Returns the socket that the application was given, whose handle then owns the descriptor.</summary>
    protected ApplicationSocket? TakeBackSocket()
    {
        _applicationSocket?.AllowClose();
        return _applicationSocket;
    }

    /// <summary>
    /// Called once. A send in flight must still be reported to <see cref="Connection.SendCompleted"/>, which frees its buffer.
    /// </summary>
    protected abstract void CloseSocket(bool reset);

    /// <summary>Arranges for <see cref="BeginScheduledRun"/> and then a run. Any thread may call it.</summary>
    protected abstract void Enqueue();

    /// <summary>Like <see cref="Enqueue"/>, but may return a loop that the caller must still wake.</summary>
    protected virtual IWakeable? EnqueueWithoutWake()
    {
        Enqueue();
        return null;
    }

    /// <summary>Asks for a run at <paramref name="due"/>, in place of any earlier request, or for none.</summary>
    protected abstract void ArmDeadline(long due);

    protected abstract IPEndPoint? FindRemoteEndPoint();
}
