using System.Buffers;
using System.Net;

namespace TcpKv.Cli.Load;

/// <summary>Moves the bytes of many connections on one thread. A subclass decides when they connect and send.</summary>
internal abstract class ConnectionLoop<TConnection>(TConnection[] connections, SocketSet sockets) : IDisposable
    where TConnection : Connection
{
    /// <summary>The longest wait, so that a cancellation is noticed.</summary>
    private const long MaxWait = 50 * Clock.Millisecond;

    // An unfinished reply is copied to the start of this buffer, which is several times as large as any protocol's longest.
    private readonly byte[] _input = new byte[256 * 1024];

    public Tally Tally { get; set; } = new();

    protected TConnection[] Connections => connections;

    /// <summary>Where a conversation writes the requests that <see cref="Send"/> then sends.</summary>
    protected ArrayBufferWriter<byte> Output { get; } = new();

    /// <summary>Resets the connections, so that the next run finds their ports free.</summary>
    public void Dispose()
    {
        foreach (TConnection connection in connections)
            Close(connection, reset: true);
        sockets.Dispose();
    }

    /// <summary>The connection was made, got replies or has room to write: it may be able to send again.</summary>
    protected abstract void OnReady(TConnection connection, long now);

    /// <summary>The connection has been closed. The error is not yet in the tally.</summary>
    protected abstract void OnFailed(TConnection connection, ErrorKind kind, string message);

    /// <summary>Handles the sockets that are ready, waiting for one no later than <paramref name="wakeAt"/>. Gives whether there was any.</summary>
    protected bool Poll(long wakeAt)
    {
        ReadOnlySpan<Readiness> readySockets = sockets.Wait(Math.Clamp(wakeAt - Clock.Now, 0, MaxWait));
        foreach (Readiness ready in readySockets)
        {
            TConnection connection = connections[ready.Slot];
            if (connection.State == ConnectionState.Connecting)
                OnConnectResult(connection, sockets.FinishConnect(ready.Slot, connection.Server!));
            else if (connection.State == ConnectionState.Open && ready.CanRead)
                Receive(connection);
            else if (connection.State == ConnectionState.Open)
                OnWritable(connection);
        }
        return !readySockets.IsEmpty;
    }

    protected void Connect(TConnection connection, SocketAddress server, IPAddress? source = null)
    {
        connection.Server = server;
        connection.State = ConnectionState.Connecting;
        OnConnectResult(connection, sockets.Connect(connection.Slot, server, source));
    }

    /// <summary>Sends what is in <see cref="Output"/>. What the socket doesn't take, or can't yet, follows when it can.</summary>
    protected void Send(TConnection connection)
    {
        ReadOnlySpan<byte> bytes = Output.WrittenSpan;
        Output.ResetWrittenCount();
        int sent = connection.State == ConnectionState.Open ? SendSome(connection, bytes) : 0;
        if (sent == bytes.Length)
            return;

        connection.Unsent = bytes[sent..].ToArray();
        if (connection.State == ConnectionState.Open)
            WatchWrites(connection, true);
    }

    /// <summary>Asks for <see cref="OnReady"/> whenever the socket has room.</summary>
    protected void WatchWrites(TConnection connection, bool watch)
    {
        if (connection.IsWatchingWrites != watch)
            sockets.WatchWrites(connection.Slot, connection.IsWatchingWrites = watch);
    }

    protected void Close(TConnection connection, bool reset = false)
    {
        sockets.Close(connection.Slot, reset);
        connection.State = ConnectionState.Closed;
        connection.Unsent = default;
        connection.Unparsed = null;
        connection.IsWatchingWrites = false;
    }

    protected void Fail(TConnection connection, ErrorKind kind, string message)
    {
        Close(connection, reset: true);
        OnFailed(connection, kind, message);
    }

    /// <summary>Whether the connection wants <see cref="OnReady"/> for room to write even with nothing unsent.</summary>
    protected virtual bool IsStreaming(TConnection connection) => false;

    private void OnConnectResult(TConnection connection, int connectResult)
    {
        if (connectResult == SocketSet.Failed)
        {
            Fail(connection, ErrorKind.ConnectFailed, sockets.LastError);
        }
        else if (connectResult == SocketSet.WouldBlock)
        {
            WatchWrites(connection, true);
        }
        else
        {
            connection.State = ConnectionState.Open;
            OnWritable(connection);
        }
    }

    private void OnWritable(TConnection connection)
    {
        if (!connection.Unsent.IsEmpty)
        {
            int sent = SendSome(connection, connection.Unsent.Span);
            connection.Unsent = sent == connection.Unsent.Length ? default : connection.Unsent[sent..];
        }

        WatchWrites(connection, !connection.Unsent.IsEmpty || IsStreaming(connection));
        OnReady(connection, Clock.Now);
    }

    /// <summary>
    /// A failure is left for <see cref="Receive"/> to find, since a broken socket is readable. The server may have answered
    /// before it closed, as with a 413 to a large body (RFC 9112, 9.5).
    /// </summary>
    private int SendSome(TConnection connection, ReadOnlySpan<byte> bytes) => Math.Max(0, sockets.Send(connection.Slot, bytes));

    private void Receive(TConnection connection)
    {
        int kept = connection.Unparsed?.Length ?? 0;
        int received = sockets.Receive(connection.Slot, _input.AsSpan(kept));
        long now = Clock.Now;
        if (received > 0)
        {
            connection.Unparsed?.CopyTo(_input, 0);
            Parse(connection, _input.AsSpan(0, kept + received), now);
        }
        else if (received == 0 && connection.Conversation.TryCompleteReplyAtClose(now, Tally))
        {
            Reconnect(connection, reset: false);
        }
        else if (received != SocketSet.WouldBlock)
        {
            OnDisconnected(connection, received == 0 ? "The server closed the connection" : sockets.LastError);
        }
    }

    private void Parse(TConnection connection, ReadOnlySpan<byte> input, long now)
    {
        try
        {
            int used = connection.Conversation.ReadReplies(input, now, Tally);
            connection.Unparsed = used == input.Length ? null : input[used..].ToArray();
        }
        catch (ReplyException) when (sockets.IsConnectedToItself(connection.Slot))
        {
            // The server is away, and the bad reply is our own request. Checking only now costs a good connection nothing.
            Fail(connection, ErrorKind.ConnectFailed, "Connection refused");
            return;
        }
        catch (ReplyException error)
        {
            Fail(connection, error.Kind, error.Message);
            return;
        }

        // A reset leaves no port in TIME_WAIT. Otherwise a server that closes after each reply would use up all the local ports.
        if (connection.Conversation.MustReconnect)
            Reconnect(connection, reset: true);
        else
            OnReady(connection, now);
    }

    private void OnDisconnected(TConnection connection, string cause)
    {
        if (connection.Conversation.TryRecoverFromDisconnect(cause, Tally))
            Reconnect(connection, reset: true);
        else
            Fail(connection, ErrorKind.ConnectionLost, cause);
    }

    private void Reconnect(TConnection connection, bool reset)
    {
        Close(connection, reset);
        connection.Conversation.WriteRetries(Output);
        if (Output.WrittenCount == 0)
        {
            OnReady(connection, Clock.Now);
            return;
        }

        Send(connection);
        Connect(connection, connection.Server!);
    }
}
