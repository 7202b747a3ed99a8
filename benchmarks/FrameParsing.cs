using System.Buffers;
using BenchmarkDotNet.Attributes;
using TcpKv.Wire;

namespace TcpKv.Benchmarks;

/// <summary>The cost of one frame in a pipelined batch, with a 16-byte key and a 64-byte value.</summary>
public class FrameParsing
{
    private const int Frames = 64;

    private static readonly byte[] Key = new byte[16];
    private static readonly byte[] Value = new byte[64];

    private readonly byte[] _kv = Batch(frame => KvFrame.FormatWrite(frame, Key, Value));
    private readonly byte[] _coTcp = Batch(frame => CoTcpFrame.FormatPart(frame, 1, (byte)CoTcpRequestCode.Write, [(byte)Key.Length, .. Key, .. Value]));
    private readonly byte[] _ingest = Batch(frame => IngestFrame.FormatMessage(frame, 1, Value));

    [Benchmark(OperationsPerInvoke = Frames)]
    public int Kv()
    {
        int valueBytes = 0;
        for (ReadOnlySpan<byte> input = _kv; !input.IsEmpty;)
        {
            KvFrame.ParseRequest(input, out KvRequest request);
            valueBytes += request.Value.Length;
            input = input[request.FrameBytes..];
        }

        return valueBytes;
    }

    [Benchmark(OperationsPerInvoke = Frames)]
    public int CoTcp()
    {
        int valueBytes = 0;
        for (ReadOnlySpan<byte> input = _coTcp; CoTcpFrame.ParsePart(input, out CoTcpPart part) == OperationStatus.Done; input = input[part.Length..])
        {
            CoTcpFrame.TrySplitKey(part.Payload, out _, out ReadOnlySpan<byte> value);
            valueBytes += value.Length;
        }

        return valueBytes;
    }

    [Benchmark(OperationsPerInvoke = Frames)]
    public int Ingest() => IngestFrame.Scan(_ingest, Value.Length).Count;

    private static byte[] Batch(Func<byte[], int> format)
    {
        byte[] frame = new byte[KvFrame.MaxRequestBytes];
        int length = format(frame);
        return [.. Enumerable.Repeat(frame[..length], Frames).SelectMany(bytes => bytes)];
    }
}
