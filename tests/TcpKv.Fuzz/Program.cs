using SharpFuzz;
using TcpKv.Fuzz;

switch (args)
{
    case ["list"]:
        Console.WriteLine(string.Join('\n', Targets.All.Keys));
        return 0;
    case ["seed", string name, string folder] when Targets.All.TryGetValue(name, out Target? target):
        foreach ((int index, byte[] seed) in target.Seeds().Index())
        {
            target.Check(seed);
            File.WriteAllBytes(Path.Combine(folder, $"seed-{index}"), seed);
        }

        return 0;
    case ["fuzz", string name] when Targets.All.TryGetValue(name, out Target? target):
        Fuzzer.OutOfProcess.Run(input => target.Check(ReadAll(input)));
        return 0;
    case ["replay", string name, string file] when Targets.All.TryGetValue(name, out Target? target):
        target.Check(File.ReadAllBytes(file));
        return 0;
    default:
        Console.Error.WriteLine($"Usage: list | seed TARGET FOLDER | fuzz TARGET | replay TARGET FILE. Targets: {string.Join(", ", Targets.All.Keys)}.");
        return 2;
}

static byte[] ReadAll(Stream input)
{
    using var bytes = new MemoryStream();
    input.CopyTo(bytes);
    return bytes.ToArray();
}
