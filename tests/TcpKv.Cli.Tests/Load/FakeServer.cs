using System.Net;
using System.Net.Sockets;
using TcpKv.Wire;

namespace TcpKv.Cli.Tests.Load;

/// <summary>A server on a free loopback port that misbehaves as a test says.</summary>
internal sealed class FakeServer : IDisposable
{
    private readonly TcpListener _listener;

    /// <param name="answer">Gives the reply to the bytes of one receive, or null to close.</param>
    /// <param name="closesAfterReply">Whether a connection ends after its first reply.</param>
    /// <param name="port">The port, for a server that comes back on the same one.</param>
    public FakeServer(Func<byte[], byte[]?> answer, bool closesAfterReply = false, int port = 0)
    {
        _listener = new TcpListener(IPAddress.Loopback, port);
        _listener.Start();
        _ = Task.Run(async () =>
        {
            while (true)
            {
                Socket socket = await _listener.AcceptSocketAsync();
                _ = Task.Run(() => ServeAsync(socket, answer, closesAfterReply));
            }
        });
    }

    public int Port => ((IPEndPoint)_listener.LocalEndpoint).Port;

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

    public void Dispose() => _listener.Dispose();

    private static async Task ServeAsync(Socket socket, Func<byte[], byte[]?> answer, bool closesAfterReply)
    {
        using (socket)
        {
            var buffer = new byte[64 * 1024];
            while (await socket.ReceiveAsync(buffer) is > 0 and int received && answer(buffer[..received]) is { } reply)
            {
                await socket.SendAsync(reply);
                if (closesAfterReply)
                    return;
            }
        }
    }
}
