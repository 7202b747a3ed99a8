using System.Text;

namespace TcpKv.Services.Tests.Kv;

/// <summary>KV frames spelled out byte by byte, so that the tests don't lean on the code that they check.</summary>
internal static class KvBytes
{
    public static byte[] Read(byte[] key) => Request(1, Sized(key));

    public static byte[] Read(string key) => Read(Encoding.UTF8.GetBytes(key));

    public static byte[] Write(byte[] key, byte[] value) => Request(2, [.. Sized(key), .. Sized(value)]);

    public static byte[] Write(string key, string value) => Write(Encoding.UTF8.GetBytes(key), Encoding.UTF8.GetBytes(value));

    public static byte[] Response(byte[] value) => [3, .. Sized(value)];

    public static byte[] Response(string value) => Response(Encoding.UTF8.GetBytes(value));

    public static byte[] ReceiveReply(this Peer peer)
    {
        byte[] header = peer.Receive(2);
        return [.. header, .. peer.Receive(header[1])];
    }

    public static byte[] Ask(this Peer peer, byte[] request)
    {
        peer.Send(request);
        return peer.ReceiveReply();
    }

    public static void AssertError(string cause, byte[] reply)
    {
        Assert.Equal(4, reply[0]);
        Assert.Contains(cause, Encoding.UTF8.GetString(reply.AsSpan(2)), StringComparison.Ordinal);
    }

    private static byte[] Sized(byte[] field) => [(byte)field.Length, .. field];

    private static byte[] Request(byte opcode, byte[] body) => [opcode, (byte)(body.Length >> 8), (byte)body.Length, .. body];
}
