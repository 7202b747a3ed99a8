using System.Reflection;
using Spectre.Console.Cli;

namespace TcpKv.Cli;

/// <summary>Refuses a flag that takes one value and is given twice. The parser would keep the last value and say nothing.</summary>
internal sealed class RepeatedFlags : ICommandInterceptor
{
    public void Intercept(CommandContext context, CommandSettings settings)
    {
        string[] given =
        [
            .. context.Arguments.TakeWhile(word => word != "--")
                .Where(word => word.StartsWith("--", StringComparison.Ordinal))
                .Select(word => word[2..].Split('=', ':')[0]),
        ];
        foreach (PropertyInfo property in settings.GetType().GetProperties().Where(TakesOneValue))
        {
            IReadOnlyList<string> names = property.GetCustomAttribute<CommandOptionAttribute>()?.LongNames ?? [];
            if (given.Count(word => names.Contains(word, StringComparer.OrdinalIgnoreCase)) > 1)
                throw CliException.Usage($"--{names[0]} is given more than once, and takes one value.{AdviceFor(names[0])}");
        }
    }

    private static bool TakesOneValue(PropertyInfo property) => !property.PropertyType.IsArray && property.PropertyType != typeof(bool);

    private static string AdviceFor(string flag) =>
        flag is "Method" or "Body" ? " It applies to every --Url. To mix methods or bodies, write a .http file and give it as --Requests." : "";
}
