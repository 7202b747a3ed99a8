using System.Buffers.Binary;
using System.Net;
using System.Net.Sockets;
using System.Text;
using TcpKv.Wire;

namespace TcpKv.Client.Tests.KeyValue;

/// <summary>A server that does only what the test tells it to.</summary>
internal sealed class ScriptedServer : IDisposable
{
    private readonly Socket _listener = new(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp) { ReceiveBufferSize = 64 * 1024 };
    private readonly List<ScriptedConnection> _accepted = [];

    /// <param name="listens">If false, the port is held but refuses connections until <see cref="Listen"/>.</param>
    public ScriptedServer(bool listens = true)
    {
        _listener.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        if (listens)
            Listen();
    }

    public int Port => ((IPEndPoint)_listener.LocalEndPoint!).Port;

    public string Address => $"127.0.0.1:{Port}";

    public void Listen() => _listener.Listen();

    public async Task<ScriptedConnection> AcceptAsync()
    {
        _accepted.Add(new ScriptedConnection(await _listener.AcceptAsync().WaitAsync(Wait.Limit)));
        return _accepted[^1];
    }

    public void Dispose()
    {
        _accepted.ForEach(connection => connection.Dispose());
        _listener.Dispose();
    }
}

internal sealed record Part(uint Id, byte Code, bool HasMore, byte[] Payload)
{
    public string Key => Encoding.UTF8.GetString(Payload, 1, Payload[0]);
}

internal sealed class ScriptedConnection(Socket socket) : IDisposable
{
    private readonly NetworkStream _stream = new(socket, ownsSocket: true);

    public int Available => socket.Available;

    public static byte[] Encode(uint id, CoTcpReplyCode code, string payload = "", bool hasMore = false)
    {
        byte[] text = Encoding.UTF8.GetBytes(payload);
        byte[] part = new byte[CoTcpFrame.HeaderBytes + text.Length];
        CoTcpFrame.FormatPart(part, id, (byte)code, text, hasMore);
        return part;
    }

    public async Task<byte[]> ReceiveAsync(int count)
    {
        byte[] bytes = new byte[count];
        await _stream.ReadExactlyAsync(bytes).AsTask().WaitAsync(Wait.Limit);
        return bytes;
    }

    public async Task<Part> ReceivePartAsync()
    {
        byte[] header = await ReceiveAsync(CoTcpFrame.HeaderBytes);
        byte[] payload = await ReceiveAsync(BinaryPrimitives.ReadUInt16BigEndian(header.AsSpan(4)) - 1);
        return new Part(BinaryPrimitives.ReadUInt32BigEndian(header), (byte)(header[6] & 0x7F), header[6] > 0x7F, payload);
    }

    public void Send(ReadOnlySpan<byte> bytes) => _stream.Write(bytes);

    public void Reply(Part request, string payload = "", CoTcpReplyCode code = CoTcpReplyCode.Ok) => Send(Encode(request.Id, code, payload));

    /// <summary>Answers the next request, a READ, with its own key.</summary>
    public async Task<Part> AnswerWithKeyAsync()
    {
        Part request = await ReceivePartAsync();
        Reply(request, request.Key);
        return request;
    }

    public void Reset() => socket.Close(timeout: 0);

    public void Dispose() => _stream.Dispose();
}

internal static class Calls
{
    public static Task<T> Soon<T>(this Task<T> call) => call.WaitAsync(Wait.Limit);

    public static Task<TError> FailsWith<TError>(this Task call)
        where TError : Exception => Assert.ThrowsAnyAsync<TError>(() => call.WaitAsync(Wait.Limit));
}
