using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Text;

namespace TcpKv.Testing;

/// <summary>A client on a blocking socket, as polite or as rude as the test needs.</summary>
public sealed class Peer : IDisposable
{
    private SslStream? _tls;

    public Peer(EndPoint server)
    {
        int limitMs = (int)Wait.Limit.TotalMilliseconds;
        Socket = new Socket(server.AddressFamily, SocketType.Stream, ProtocolType.Unspecified) { ReceiveTimeout = limitMs, SendTimeout = limitMs };
        if (server is IPEndPoint)
            Socket.NoDelay = true;
        try
        {
            Socket.Connect(server);
        }
        catch
        {
            Socket.Dispose();
            throw;
        }
    }

    public Socket Socket { get; }

    public SslStream Tls => _tls ?? throw new InvalidOperationException("This peer speaks plain text.");

    public Peer StartTls(SslClientAuthenticationOptions options)
    {
        var tls = new SslStream(new NetworkStream(Socket));
        tls.AuthenticateAsClient(options);
        _tls = tls;
        return this;
    }

    /// <summary>One read. A failure of the socket is a <see cref="SocketException"/>, with TLS as without.</summary>
    public int ReceiveSome(Span<byte> buffer)
    {
        try
        {
            return _tls?.Read(buffer) ?? Socket.Receive(buffer);
        }
        catch (IOException error) when (error.InnerException is SocketException cause)
        {
            throw cause;
        }
    }

    public void Send(ReadOnlySpan<byte> bytes)
    {
        _tls?.Write(bytes);
        while (_tls is null && !bytes.IsEmpty)
            bytes = bytes[Socket.Send(bytes)..];
    }

    public void Send(string text) => Send(Encoding.UTF8.GetBytes(text));

    /// <summary>Sends one byte at a time, slowly enough that most arrive alone.</summary>
    public void Trickle(ReadOnlySpan<byte> bytes)
    {
        foreach (byte one in bytes)
        {
            Send([one]);
            Thread.Sleep(1);
        }
    }

    public byte[] Receive(int count)
    {
        byte[] bytes = new byte[count];
        for (int filled = 0, received; filled < count; filled += received)
        {
            received = ReceiveSome(bytes.AsSpan(filled));
            if (received == 0)
                throw new EndOfStreamException($"The server closed after {filled} of {count} bytes.");
        }

        return bytes;
    }

    /// <summary>The next line, without its LF or CRLF.</summary>
    public string ReceiveLine()
    {
        var line = new List<byte>();
        while (Receive(1)[0] is var next and not (byte)'\n')
            line.Add(next);

        return Encoding.UTF8.GetString([.. line]).TrimEnd('\r');
    }

    /// <summary>Reads to an orderly end of the stream. A reset throws.</summary>
    public byte[] ReceiveToEnd()
    {
        using var all = new MemoryStream();
        byte[] buffer = new byte[16 * 1024];
        while (ReceiveSome(buffer) is var received and > 0)
            all.Write(buffer, 0, received);

        return all.ToArray();
    }

    /// <summary>Drops input until the connection ends. True if it ended in order, false if by a reset.</summary>
    public bool WaitUntilClosed()
    {
        try
        {
            ReceiveToEnd();
            return true;
        }
        catch (SocketException error) when (error.SocketErrorCode is SocketError.ConnectionReset or SocketError.ConnectionAborted)
        {
            return false;
        }
    }

    /// <summary>Whether neither a byte nor a close arrives in this time.</summary>
    public bool IsSilentFor(TimeSpan time) => !Socket.Poll(time, SelectMode.SelectRead);

    public void HalfClose() => Socket.Shutdown(SocketShutdown.Send);

    public void Reset() => Socket.Close(timeout: 0);

    public void Dispose()
    {
        Socket.Dispose();
        _tls?.Dispose();
    }
}
