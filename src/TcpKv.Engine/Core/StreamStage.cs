using System.Net;

namespace TcpKv.Engine.Core;

/// <summary>
/// What stands between one connection's socket and its handler, such as a PROXY header or TLS. It is below everything
/// that writes, so pushes and late replies pass through it too. The core calls it from one thread at a time.
/// </summary>
/// <remarks>
/// A stage calls back on the <see cref="Connection"/>, from inside these calls only: <see cref="Connection.Establish"/>
/// once its handshake is over, then <see cref="Connection.Deliver"/> and <see cref="Connection.DeliverEnd"/>.
/// <see cref="Connection.RefuseInput"/> ends the connection after <see cref="Wire"/> has left, and
/// <see cref="Connection.Abort(CloseReason)"/> at once. Work on another thread ends with <see cref="ConnectionDriver.Schedule"/>.
/// </remarks>
internal abstract class StreamStage
{
    /// <summary>Bytes for the socket. Its buffers come from <see cref="Connection.Pool"/>.</summary>
    public ByteQueue Wire;

    /// <summary>Whether the peer has sent it anything.</summary>
    public bool HasBegun { get; set; }

    /// <summary>Whether it came in mid-stream and its handshake hasn't succeeded, so that the handler's bytes can't pass.</summary>
    public bool IsUpgrading { get; set; }

    public bool HasFinished { get; private set; }

    /// <summary>Once set, with <see cref="Wire"/> empty, bytes go past the stage in both directions.</summary>
    public bool IsTransparent { get; protected set; }

    /// <summary>The client's address, where that isn't the socket's peer.</summary>
    public IPEndPoint? RemoteEndPoint { get; init; }

    /// <summary>What the connection's PROXY header said, if it had one.</summary>
    public ProxyInfo? Proxy { get; init; }

    /// <summary>The limit under which <see cref="RemoteEndPoint"/> is counted until the close.</summary>
    public AddressLimit? CountedIn { get; init; }

    public virtual TlsInfo? Tls => null;

    /// <summary>False while it is busy with what it has. Bytes from a read that was under way may still come.</summary>
    public virtual bool WantsInput => true;

    /// <summary>Whether it holds the start of something that the peer has yet to finish, so that the frame time-out runs.</summary>
    public virtual bool HasPartOfRecord => false;

    /// <summary>What it keeps besides <see cref="Wire"/>, for the memory budget.</summary>
    public virtual int HeldBytes => 0;

    /// <summary>Takes all of these bytes from the socket.</summary>
    public abstract void Receive(Connection connection, ReadOnlySpan<byte> bytes);

    /// <summary>
    /// Called on each run while the connection is open. When <see cref="Connection.HasInputEnded"/> says that the socket has no
    /// more, the stage delivers what it still has, and then the end.
    /// </summary>
    public abstract void Advance(Connection connection);

    /// <summary>Adds what stands for the handler's bytes to <see cref="Wire"/>.</summary>
    public abstract void Encode(Connection connection, ReadOnlySpan<byte> bytes);

    public void Finish(Connection connection)
    {
        if (HasFinished) return;

        HasFinished = true;
        WriteShutdown(connection);
    }

    /// <summary>Called once, last, however the connection ended, and for a transparent stage too.</summary>
    public virtual void Close(Connection connection)
    {
        Wire.Clear(connection.Pool);
        CountedIn?.Leave(RemoteEndPoint!.Address);
    }

    /// <summary>Adds the last bytes before an orderly close to <see cref="Wire"/>. The handshake may never have ended.</summary>
    protected virtual void WriteShutdown(Connection connection) { }
}
