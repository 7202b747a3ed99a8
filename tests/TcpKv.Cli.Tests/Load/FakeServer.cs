using System.Net;
using System.Net.Sockets;
using TcpKv.Wire;

namespace TcpKv.Cli.Tests.Load;

/// <summary>A server on a free loopback port that misbehaves as a test says.</summary>
internal sealed class FakeServer : IDisposable
{
    private readonly Func<byte[], byte[]?> _answer;
    private readonly bool _closesAfterReply;
    private Socket _listener = Bind(0);

    /// <param name="answer">Gives the reply to the bytes of one receive, or null to close.</param>
    /// <param name="closesAfterReply">Whether a connection ends after its first reply.</param>
    public FakeServer(Func<byte[], byte[]?> answer, bool closesAfterReply = false)
    {
        (_answer, _closesAfterReply) = (answer, closesAfterReply);
        Port = ((IPEndPoint)_listener.LocalEndPoint!).Port;
        Listen();
    }

    public int Port { get; }

    /// <summary>A KV server that answers each request with the value that <paramref name="valueFor"/> gives for its key and the value written.</summary>
    public static FakeServer Kv(Func<byte[], byte[]?, byte[]> valueFor) => new(input =>
    {
        List<byte> replies = [];
        for (int at = 0; KvFrame.ParseRequest(input.AsSpan(at), out KvRequest request) == KvFrameStatus.Complete; at += request.FrameBytes)
        {
            byte[] value = valueFor(request.Key.ToArray(), request.IsWrite ? request.Value.ToArray() : null);
            replies.AddRange([3, (byte)value.Length, .. value]);
        }

        return [.. replies];
    });

    public void Listen()
    {
        Socket listener = _listener;
        listener.Listen();
        _ = Task.Run(async () =>
        {
            while (true)
            {
                Socket socket = await listener.AcceptAsync();
                _ = Task.Run(() => ServeAsync(socket));
            }
        });
    }

    /// <summary>Refuses connections until <see cref="Listen"/>. The port stays bound, or another test's server could be given it.</summary>
    public void StopListening()
    {
        _listener.Dispose();

        // A child process that another test is just starting holds a copy of the old socket for a moment.
        Wait.Until(() => Xunit.Record.Exception(() => _listener = Bind(Port)) is null, "the port to be free");
    }

    public void Dispose() => _listener.Dispose();

    private static Socket Bind(int port)
    {
        var socket = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        socket.Bind(new IPEndPoint(IPAddress.Loopback, port));
        return socket;
    }

    private async Task ServeAsync(Socket socket)
    {
        using (socket)
        {
            var buffer = new byte[64 * 1024];
            while (await socket.ReceiveAsync(buffer) is > 0 and int received && _answer(buffer[..received]) is { } reply)
            {
                await socket.SendAsync(reply);
                if (_closesAfterReply)
                    return;
            }
        }
    }
}
